"""Views of what is published: agents, coalitions, scopes, generations and the differences between them."""
