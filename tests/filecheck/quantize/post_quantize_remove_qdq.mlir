// RUN: atoll opt --tfl-post-quantize-remove-qdq %s | FileCheck %s

// CHECK-LABEL: func @two_round_trips
// CHECK-NEXT: "tfl.quantize"(%arg0) : (tensor<f32>) -> tensor<!quant.uniform<i8:f32, 2.000000e+00>>
// CHECK-NEXT: tfl.dequantize
// CHECK-NEXT: return
func.func @two_round_trips(%x: tensor<f32>) -> tensor<f32> {
  %0 = "tfl.quantize"(%x) {volatile} : (tensor<f32>) -> tensor<!quant.uniform<i8:f32, 0.5>>
  %1 = "tfl.dequantize"(%0) : (tensor<!quant.uniform<i8:f32, 0.5>>) -> tensor<f32>
  %2 = "tfl.quantize"(%1) : (tensor<f32>) -> tensor<!quant.uniform<i8:f32, 2.0>>
  %3 = "tfl.dequantize"(%2) : (tensor<!quant.uniform<i8:f32, 2.0>>) -> tensor<f32>
  return %3 : tensor<f32>
}
