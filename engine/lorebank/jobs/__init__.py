"""Operations: work that outlives a request, and the queue and workers that finish it."""
