// RUN: atoll opt --tf-drop-checks %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK-NEXT: return %arg1
func.func @main(%ok: tensor<i1>, %x: tensor<f32>) -> tensor<f32> {
  "tf.Assert"(%ok, %x) : (tensor<i1>, tensor<f32>) -> ()
  %0 = "tf.CheckNumerics"(%x) <{message = "x"}> : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
