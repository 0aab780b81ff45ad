// RUN: atoll opt --canonicalize %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK: %[[SIX:.*]] = "tf.Const"() <{value = dense<6.000000e+00>
// CHECK-NEXT: %[[SUM:.*]] = "tf.Add"(%arg0, %[[SIX]])
// CHECK-NEXT: return %[[SUM]]
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %three = "tf.Const"() <{value = dense<3.0> : tensor<f32>}> : () -> tensor<f32>
  %0 = "tf.AddV2"(%three, %three) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %1 = "tf.Add"(%x, %0) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %1 : tensor<f32>
}
