"""What is taken out of text before it is stored: credentials, and anything marked private."""
