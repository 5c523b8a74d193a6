"""Swagger UI. It shares the console's origin, so a browser must run only these exact files."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

router = APIRouter(include_in_schema=False)

_CDN = "https://cdn.jsdelivr.net/npm/swagger-ui-dist@5.36.0"
_STYLE = "sha384-z/AtSaOHGn5MJ5auAHXUypohywlIWLBZo1jeGmhdpVIbCnFhxAH92cwdV41oyINc"
_SCRIPT = "sha384-fUpRgC19yPykTqzdrUbdAg8NTiu16NEKf9U12J+IJWCg8/1mEI8f2+PEIz60Wyd+"
_PAGE = f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<title>Lorebank's API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="{_CDN}/swagger-ui.css" integrity="{_STYLE}" crossorigin>
<div id="ui">This page loads Swagger UI from a CDN. Without it, read
<a href="openapi.json">openapi.json</a>.</div>
<script src="{_CDN}/swagger-ui-bundle.js" integrity="{_SCRIPT}" crossorigin></script>
<script>SwaggerUIBundle({{url: "openapi.json", dom_id: "#ui", deepLinking: true}})</script>
</html>
"""
_POLICY = "connect-src 'self'; img-src 'self' data:; frame-ancestors 'none'"


@router.get("/docs")
async def docs() -> HTMLResponse:
    return HTMLResponse(_PAGE, headers={"Content-Security-Policy": _POLICY})
