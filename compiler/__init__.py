"""Text to proved plans. Nothing here reads a file, a clock or the network, except to time a proof."""
