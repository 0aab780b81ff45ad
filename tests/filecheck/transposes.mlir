// RUN: atoll opt --tf-stablehlo-defer-activation-transpose --split-input-file %s | FileCheck %s

// CHECK: %0 = stablehlo.transpose %cst, dims = [0, 2, 3, 1]
// CHECK-NEXT: %1 = stablehlo.maximum %arg0, %0 : tensor<1x5x6x2xf32>
// CHECK-NEXT: %2 = stablehlo.transpose %1, dims = [0, 3, 1, 2]
func.func @relu(%x: tensor<1x5x6x2xf32>) -> tensor<1x2x5x6xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<1x2x5x6xf32>
  %0 = stablehlo.transpose %x, dims = [0, 3, 1, 2] : (tensor<1x5x6x2xf32>) -> tensor<1x2x5x6xf32>
  %1 = stablehlo.maximum %0, %zero : tensor<1x2x5x6xf32>
  return %1 : tensor<1x2x5x6xf32>
}

// -----

// The transpose passes a bias and a pool, and stops at an operand that is no constant.
// CHECK-LABEL: @chain
// CHECK: stablehlo.add %arg0
// CHECK: window_dimensions = array<i64: 1, 2, 3, 1>, window_strides = array<i64: 1, 2, 3, 1>
// CHECK: -> tensor<1x2x2x3xf32>
// CHECK-NEXT: stablehlo.transpose
// CHECK-NEXT: stablehlo.add %{{.*}}, %arg1
func.func @chain(%x: tensor<1x4x6x3xf32>, %y: tensor<1x3x2x2xf32>) -> tensor<1x3x2x2xf32> {
  %bias = stablehlo.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %0 = stablehlo.broadcast_in_dim %bias, dims = [1] : (tensor<3xf32>) -> tensor<1x3x4x6xf32>
  %1 = stablehlo.transpose %x, dims = [0, 3, 1, 2] : (tensor<1x4x6x3xf32>) -> tensor<1x3x4x6xf32>
  %2 = stablehlo.add %1, %0 : tensor<1x3x4x6xf32>
  %3 = "stablehlo.reduce_window"(%2, %low) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %m = stablehlo.maximum %a, %b : tensor<f32>
    stablehlo.return %m : tensor<f32>
  }) {window_dimensions = array<i64: 1, 1, 2, 3>, window_strides = array<i64: 1, 1, 2, 3>}
    : (tensor<1x3x4x6xf32>, tensor<f32>) -> tensor<1x3x2x2xf32>
  %4 = stablehlo.add %3, %y : tensor<1x3x2x2xf32>
  return %4 : tensor<1x3x2x2xf32>
}
