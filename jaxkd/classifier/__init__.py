"""A trained model: its storage, its one path from pixels to a class, and its flags."""
