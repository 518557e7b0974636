"""What the attacks on many RSA traces share."""
