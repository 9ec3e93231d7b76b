"""Write down what LLM agents may do, prove it, and enforce it on every effect."""
