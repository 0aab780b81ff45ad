// RUN: atoll opt --tf-executor-graph-pruning %s | FileCheck %s

// CHECK-LABEL: func @unfetched
// CHECK: "tf.Sin"
// CHECK-NOT: "tf.Cos"
func.func @unfetched(%x: tensor<f32>) -> tensor<f32> {
  %y = tf_executor.graph {
    %sin, %c0 = tf_executor.island wraps "tf.Sin"(%x) : (tensor<f32>) -> tensor<f32>
    %cos, %c1 = tf_executor.island wraps "tf.Cos"(%sin) : (tensor<f32>) -> tensor<f32>
    tf_executor.fetch %sin : tensor<f32>
  }
  return %y : tensor<f32>
}

// A control edge keeps a node, and a loop's Merge keeps what its back edge brings.
// CHECK-LABEL: func @back_edge
// CHECK: "tf.NoOp"
// CHECK: "tf.Neg"
// CHECK: NextIteration.Sink
func.func @back_edge(%x: tensor<f32>) {
  tf_executor.graph {
    %first = tf_executor.island wraps "tf.NoOp"() : () -> ()
    %in, %c0 = tf_executor.Enter %x, %first frame "loop" : tensor<f32>
    %again, %token, %c1 = tf_executor.NextIteration.Source : tensor<f32>
    %now, %index, %c2 = tf_executor.Merge %in, %again : tensor<f32>
    %next, %c3 = tf_executor.island wraps "tf.Neg"(%now) : (tensor<f32>) -> tensor<f32>
    tf_executor.NextIteration.Sink[%token] %next : tensor<f32>
    tf_executor.fetch %c2 : !tf_executor.control
  }
  return
}
