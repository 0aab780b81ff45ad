// RUN: atoll opt --tfl-optimize %s | FileCheck %s

// CHECK-LABEL: func @dense
// CHECK: %[[BIAS:.*]] = "tfl.pseudo_const"() <{value = dense<[3.000000e+00, 4.000000e+00]>
// CHECK: %[[Y:.*]] = "tfl.fully_connected"(%arg0, %arg1, %[[BIAS]]) <{fused_activation_function = "RELU"}>
// CHECK-NEXT: return %[[Y]]
func.func @dense(%x: tensor<1x3xf32>, %w: tensor<2x3xf32>) -> tensor<1x2xf32> {
  %bias = "tfl.pseudo_const"() <{value = dense<[3.0, 4.0]> : tensor<2xf32>}> : () -> tensor<2xf32>
  %0 = "tfl.fully_connected"(%x, %w) : (tensor<1x3xf32>, tensor<2x3xf32>) -> tensor<1x2xf32>
  %1 = "tfl.add"(%0, %bias) : (tensor<1x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  %2 = "tfl.relu"(%1) : (tensor<1x2xf32>) -> tensor<1x2xf32>
  return %2 : tensor<1x2xf32>
}
