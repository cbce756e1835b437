#include "native/arrays.h"

// NumPy's own interface makes and reads an array several times faster than nanobind's.
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace octavo::python {
namespace {

// In the order of DataType.
constexpr std::array kNumpyTypes = {NPY_FLOAT32, NPY_FLOAT16, NPY_INT8,     NPY_UINT8,
                                    NPY_INT16,   NPY_INT32,   NPY_INT64,    NPY_BOOL,
                                    NPY_VOID,    NPY_FLOAT64, NPY_COMPLEX64};

int NumpyType(DataType type) { return kNumpyTypes.at(static_cast<size_t>(type)); }

PyArrayObject* AsArray(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

nb::object Own(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

DataType NearestType(nb::handle array) {
  const npy_intp size = PyArray_ITEMSIZE(AsArray(array));
  switch (PyArray_DESCR(AsArray(array))->kind) {
    case 'b':
      return DataType::kBool;
    case 'f':
      return size == 2 ? DataType::kFloat16 : DataType::kFloat32;
    case 'c':
      return DataType::kComplex64;
    case 'u':
      return size == 1 ? DataType::kUint8 : size == 2 ? DataType::kInt32 : DataType::kInt64;
    case 'i':
      if (size > 2) return size == 4 ? DataType::kInt32 : DataType::kInt64;
      return size == 2 ? DataType::kInt16 : DataType::kInt8;
    default:
      Fail("expected an array of numbers, not of {}", nb::repr(array.attr("dtype")).c_str());
  }
}

}  // namespace

void ImportNumpy() {
  if (_import_array() < 0) throw nb::python_error();
}

TensorView ViewArray(nb::object& array) {
  if (!PyArray_Check(array.ptr())) array = Own(PyArray_FROM_O(array.ptr()));
  TensorView view{NearestType(array)};
  const int type = NumpyType(view.dtype);
  if (PyArray_TYPE(AsArray(array)) != type || !PyArray_ISCARRAY_RO(AsArray(array))) {
    array = Own(PyArray_FROM_OTF(array.ptr(), type, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_FORCECAST));
  }
  for (int axis = 0; axis < PyArray_NDIM(AsArray(array)); ++axis) {
    view.shape.push_back(PyArray_DIM(AsArray(array), axis));
  }
  view.data = PyArray_DATA(AsArray(array));
  return view;
}

nb::object CopyToArray(const TensorView& tensor) {
  nb::object array =
      Own(PyArray_SimpleNew(tensor.shape.rank(), tensor.shape.begin(), NumpyType(tensor.dtype)));
  std::copy_n(static_cast<const char*>(tensor.data), tensor.byte_size(),
              PyArray_BYTES(AsArray(array)));
  return array;
}

nb::str ToText(std::string_view bytes) {
  return nb::borrow<nb::str>(Own(PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "replace")));
}

}  // namespace octavo::python
