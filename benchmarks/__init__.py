"""downslope beside its peers. Run `python3 dev.py bench` on a quiet Linux machine."""
