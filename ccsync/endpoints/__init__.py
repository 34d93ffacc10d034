"""The places that sessions travel between. `schemes.py` has the table of them, and `base.py` what each must do."""
