// RUN: atoll opt --tf-tpu-device-propagation %s | FileCheck %s

// CHECK: -> (tensor<f32> {tf.device = "/device:TPU:1"}, tensor<f32>)
// CHECK: "tf.Identity"(%arg0) {device = "/device:TPU:1"}
// CHECK: "tf.Exp"(%arg0) : (
func.func @main(%x: tensor<f32> {tf.device = "/device:TPU:1"}) -> (tensor<f32>, tensor<f32>) {
  %y:2 = tf_executor.graph {
    %0:2 = tf_executor.island wraps "tf.Identity"(%x) : (tensor<f32>) -> tensor<f32>
    %1:2 = tf_executor.island wraps "tf.Exp"(%x) : (tensor<f32>) -> tensor<f32>
    tf_executor.fetch %0#0, %1#0 : tensor<f32>, tensor<f32>
  }
  return %y#0, %y#1 : tensor<f32>, tensor<f32>
}
