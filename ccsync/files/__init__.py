"""One file interface, served locally and over SFTP."""
