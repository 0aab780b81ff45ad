// RUN: atoll opt --tf-functionalize-control-flow %s | FileCheck %s

// CHECK-LABEL: func @conditional
// CHECK-NEXT: %[[Y:.*]] = "tf.IfRegion"(%arg1)
// CHECK-NEXT: %[[SIN:.*]] = "tf.Sin"(%arg0)
// CHECK-NEXT: "tf.Yield"(%[[SIN]])
// CHECK: "tf.Yield"(%arg0)
// CHECK: return %[[Y]]
func.func @conditional(%x: tensor<f32>, %p: tensor<i1>) -> tensor<f32> {
  %y = tf_executor.graph {
    %no, %yes, %c0 = tf_executor.Switch %x, %p : tensor<f32>
    %sin, %c1 = tf_executor.island wraps "tf.Sin"(%yes) : (tensor<f32>) -> tensor<f32>
    %either, %index, %c2 = tf_executor.Merge %no, %sin : tensor<f32>
    tf_executor.fetch %either : tensor<f32>
  }
  return %y : tensor<f32>
}

// CHECK-LABEL: func @loop
// CHECK: %[[Y:.*]] = "tf.WhileRegion"(%arg0)
// CHECK: %[[MORE:.*]] = "tf.Less"
// CHECK-NEXT: "tf.Yield"(%[[MORE]])
// CHECK: %[[NEXT:.*]] = "tf.Exp"
// CHECK-NEXT: "tf.Yield"(%[[NEXT]])
// CHECK: return %[[Y]]
func.func @loop(%x: tensor<f32>, %limit: tensor<f32>) -> tensor<f32> {
  %y = tf_executor.graph {
    %first, %c0 = tf_executor.Enter %x frame "loop" : tensor<f32>
    %fixed, %c1 = tf_executor.Enter %limit frame "loop" constant : tensor<f32>
    %again, %token, %c2 = tf_executor.NextIteration.Source : tensor<f32>
    %now, %index, %c3 = tf_executor.Merge %first, %again : tensor<f32>
    %less, %c4 = tf_executor.island wraps "tf.Less"(%now, %fixed) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %more, %c5 = tf_executor.LoopCond %less : tensor<i1>
    %done, %inside, %c6 = tf_executor.Switch %now, %more : tensor<f32>
    %next, %c7 = tf_executor.island wraps "tf.Exp"(%inside) : (tensor<f32>) -> tensor<f32>
    tf_executor.NextIteration.Sink[%token] %next : tensor<f32>
    %out, %c8 = tf_executor.Exit %done : tensor<f32>
    tf_executor.fetch %out : tensor<f32>
  }
  return %y : tensor<f32>
}

// CHECK-LABEL: func @known_predicate
// CHECK-NOT: tf.IfRegion
// CHECK-NOT: tf.Sin
// CHECK: return %arg0
func.func @known_predicate(%x: tensor<f32>) -> tensor<f32> {
  %y = tf_executor.graph {
    %p, %c0 = tf_executor.island wraps "tf.Const"() {value = dense<false> : tensor<i1>} : () -> tensor<i1>
    %no, %yes, %c1 = tf_executor.Switch %x, %p : tensor<f32>
    %sin, %c2 = tf_executor.island wraps "tf.Sin"(%yes) : (tensor<f32>) -> tensor<f32>
    %either, %index, %c3 = tf_executor.Merge %no, %sin : tensor<f32>
    tf_executor.fetch %either : tensor<f32>
  }
  return %y : tensor<f32>
}
