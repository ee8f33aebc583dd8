"""Rows as people see them: in brief, as Markdown, as HTML and as thumbnails."""
