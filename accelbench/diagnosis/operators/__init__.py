"""Where a call's time goes, by operator, beside a static estimate (docs/roofline.md)."""
