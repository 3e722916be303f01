"""Example agents that call a scripted model server through the OpenAI SDK, on a simulated clock."""
