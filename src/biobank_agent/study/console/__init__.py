"""The researcher's pages. They read run folders and submit to them; only a coordinator changes a study."""
