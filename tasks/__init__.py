"""The Prefect tasks, and the code that configs name: transforms and model builders."""
