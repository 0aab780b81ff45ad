// RUN: atoll opt --tfl-scale-next-layer %s | FileCheck %s

// CHECK-NOT: tfl.mul
// CHECK-DAG: dense<{{\[\[}}2.000000e+00, 4.000000e+00]]>
// CHECK-DAG: dense<[5.000000e-01, 2.500000e-01]>
func.func @main(%x: tensor<2xf32>, %bias: tensor<1xf32>) -> tensor<1x1xf32> {
  %scale = arith.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %shift = arith.constant dense<1.0> : tensor<2xf32>
  %weights = arith.constant dense<1.0> : tensor<1x2xf32>
  %0 = tfl.mul %x, %scale {fused_activation_function = "NONE"} : tensor<2xf32>
  %1 = tfl.add %0, %shift {fused_activation_function = "RELU"} : tensor<2xf32>
  %2 = "tfl.fully_connected"(%1, %weights, %bias) <{fused_activation_function = "NONE"}> : (tensor<2xf32>, tensor<1x2xf32>, tensor<1xf32>) -> tensor<1x1xf32>
  return %2 : tensor<1x1xf32>
}
