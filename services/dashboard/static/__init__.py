"""What a browser loads. The scripts are classic ones, since modules do not load from disk."""
