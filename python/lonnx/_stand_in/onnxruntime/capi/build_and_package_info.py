"""The release whose interface is served. The names of the .dist-info folders have it too."""

__version__ = "1.32.0"
package_name = "onnxruntime"
cuda_version = ""
