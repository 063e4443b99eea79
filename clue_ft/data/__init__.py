"""From zips, folders and downloads to typed examples."""
