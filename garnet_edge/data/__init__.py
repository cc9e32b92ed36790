"""Event files, the embedded sample, and splitting by shower."""
