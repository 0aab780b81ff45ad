// RUN: atoll opt --tf-executor-to-functional-conversion %s | FileCheck %s

// CHECK-LABEL: func @in_a_row
// CHECK-NEXT: %[[SIN:.*]] = "tf.Sin"(%arg0)
// CHECK-NEXT: %[[COS:.*]] = "tf.Cos"(%[[SIN]])
// CHECK-NEXT: return %[[COS]]
func.func @in_a_row(%x: tensor<f32>) -> tensor<f32> {
  %y = tf_executor.graph {
    %sin, %c0 = tf_executor.island wraps "tf.Sin"(%x) : (tensor<f32>) -> tensor<f32>
    %cos, %c1 = tf_executor.island(%c0) wraps "tf.Cos"(%sin) : (tensor<f32>) -> tensor<f32>
    tf_executor.fetch %cos, %c1 : tensor<f32>, !tf_executor.control
  }
  return %y : tensor<f32>
}
