"""Select, match, plan, apply and undo: the same for every kind and every destination."""
