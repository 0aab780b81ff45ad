// RUN: atoll opt --tf-executor-tpu-v1-island-coarsening %s | FileCheck %s

// CHECK: tf_executor.island wraps "tf.Neg"
// CHECK-NEXT: tf_executor.island {
// CHECK-NEXT: "tf.TPUReplicatedInput"
// CHECK-NEXT: "tf.Exp"
// CHECK-NEXT: "tf.Mul"
// CHECK-NEXT: "tf.TPUReplicatedOutput"
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = tf_executor.graph {
    %0:2 = tf_executor.island wraps "tf.TPUReplicatedInput"(%x) : (tensor<f32>) -> tensor<f32>
    %1:2 = tf_executor.island wraps "tf.Exp"(%0#0) {_tpu_replicate = "c"} : (tensor<f32>) -> tensor<f32>
    %2:2 = tf_executor.island wraps "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
    %3:2 = tf_executor.island wraps "tf.Mul"(%1#0, %2#0) {_tpu_replicate = "c"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %4:2 = tf_executor.island wraps "tf.TPUReplicatedOutput"(%3#0) : (tensor<f32>) -> tensor<f32>
    tf_executor.fetch %4#0 : tensor<f32>
  }
  return %y : tensor<f32>
}
