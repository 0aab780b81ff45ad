// RUN: atoll opt --tf-to-stablehlo %s | FileCheck %s

// CHECK: %[[BIAS:.*]] = stablehlo.broadcast_in_dim %arg1, dims = [1]
// CHECK: %[[SUM:.*]] = stablehlo.add %arg0, %[[BIAS]] : tensor<2x3xf32>
// CHECK: stablehlo.tanh %[[SUM]]
func.func @main(%x: tensor<2x3xf32>, %bias: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = "tf.AddV2"(%x, %bias) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %1 = "tf.Tanh"(%0) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}
