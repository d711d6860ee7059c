"""The form in which a researcher changes a Request. Each control is made from a node, and reads back as one."""
