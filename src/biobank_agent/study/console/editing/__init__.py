"""The form in which a researcher changes a proposal by hand. Each module shows one part and reads it back."""
