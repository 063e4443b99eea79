"""One run from config to result: the only package that puts data, backbone, head and methods together."""
