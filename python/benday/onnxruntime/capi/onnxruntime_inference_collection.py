from benday.onnxruntime._binding import IOBinding
from benday.onnxruntime._session import InferenceSession
from benday.onnxruntime._values import OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]
