"""The compiler: from source text to checked and proved plans. Start with `pipeline.compile_program`.

It reads no user file, clock or network, except to time a proof.
"""
