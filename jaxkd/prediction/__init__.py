"""A saved model put to use: predict, evaluate and export."""
