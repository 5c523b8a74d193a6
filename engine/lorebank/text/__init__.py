"""Pure functions over text. Nothing here touches a database or a model."""
