"""The release whose interface is served. Each PKG-INFO in _stand_in has it too."""

__version__ = "1.32.0"
package_name = "onnxruntime"
cuda_version = ""
