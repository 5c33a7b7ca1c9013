"""The device, threads, progress, compilation, processes, atomic writes and the cache folder."""
