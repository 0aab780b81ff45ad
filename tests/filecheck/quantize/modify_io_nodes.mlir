// RUN: atoll opt --tfl-modify-io-nodes=test-io-types=uint8,int8 %s | FileCheck %s

// CHECK-LABEL: func @main(%arg0: tensor<2x!quant.uniform<u8:f32, 5.000000e-01:125>>)
// CHECK-NEXT: tfl.quantize
// CHECK-NEXT: %[[Y:.*]] = "tfl.abs"
// CHECK-NEXT: return %[[Y]] : tensor<2x!quant.uniform<i8:f32, 2.500000e-01:-128>>
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tfl.quantize"(%x) : (tensor<2xf32>) -> tensor<2x!quant.uniform<i8:f32, 0.5:-3>>
  %1 = "tfl.abs"(%0) : (tensor<2x!quant.uniform<i8:f32, 0.5:-3>>) -> tensor<2x!quant.uniform<i8:f32, 0.25:-128>>
  %2 = "tfl.dequantize"(%1) : (tensor<2x!quant.uniform<i8:f32, 0.25:-128>>) -> tensor<2xf32>
  return %2 : tensor<2xf32>
}
