"""Power, temperature and clock sources, one file each."""
