"""Memory for the OpenAI Agents SDK."""
