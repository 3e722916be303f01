-- Waste in dollars, with a minute at ten cents, and a million tokens at a dollar where they were free or unpriced.
coalesce(nullIf(wasted_usd, 0), wasted_tokens / 1e6, 0) + coalesce(wasted_seconds, 0) / 600
