"""The methods. Each is a pure function from models, a batch and a key to a loss."""
