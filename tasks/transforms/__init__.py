"""Map and fit stages. They are plain Python, and know nothing of Prefect or Ray."""
