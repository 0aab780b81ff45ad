// RUN: atoll opt --tf-executor-island-coarsening %s | FileCheck %s

// CHECK-LABEL: func @chain
// CHECK: tf_executor.island {
// CHECK-NEXT: %[[SIN:.*]] = "tf.Sin"
// CHECK-NEXT: %[[COS:.*]] = "tf.Cos"(%[[SIN]])
// CHECK-NEXT: tf_executor.yield %[[COS]] :
func.func @chain(%x: tensor<f32>) -> tensor<f32> {
  %y = tf_executor.graph {
    %sin, %c0 = tf_executor.island wraps "tf.Sin"(%x) : (tensor<f32>) -> tensor<f32>
    %cos, %c1 = tf_executor.island wraps "tf.Cos"(%sin) : (tensor<f32>) -> tensor<f32>
    tf_executor.fetch %cos : tensor<f32>
  }
  return %y : tensor<f32>
}

// Merged with the product, the sine would be dead on the side that needs it most.
// CHECK-LABEL: func @live_and_maybe_dead
// CHECK: tf_executor.island wraps "tf.Sin"
// CHECK: tf_executor.island wraps "tf.Mul"
func.func @live_and_maybe_dead(%x: tensor<f32>, %p: tensor<i1>) -> (tensor<f32>, tensor<f32>) {
  %y:2 = tf_executor.graph {
    %no, %yes, %c0 = tf_executor.Switch %x, %p : tensor<f32>
    %sin, %c1 = tf_executor.island wraps "tf.Sin"(%x) : (tensor<f32>) -> tensor<f32>
    %product, %c2 = tf_executor.island wraps "tf.Mul"(%sin, %yes) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %either, %index, %c3 = tf_executor.Merge %no, %product : tensor<f32>
    tf_executor.fetch %sin, %either : tensor<f32>, tensor<f32>
  }
  return %y#0, %y#1 : tensor<f32>, tensor<f32>
}
