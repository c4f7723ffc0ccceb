"""Forward selection for any loss: each pass fills a pool, which the driver searches."""
