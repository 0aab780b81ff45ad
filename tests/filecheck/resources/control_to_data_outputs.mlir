// RUN: atoll opt --tf-executor-convert-control-to-data-outputs %s | FileCheck %s

// CHECK-LABEL: func.func @main
// CHECK: %[[ONE:[a-z_0-9]*]], {{.*}}"tf.Const"
// CHECK: "tf.While"(%arg0, %arg1, %[[ONE]])
!var = tensor<!tf_type.resource<tensor<i1>>>
func.func @main(%var: !var, %x: tensor<i1>) {
  tf_executor.graph {
    %0:3 = tf_executor.island wraps "tf.While"(%var, %x) {cond = @more, body = @store, is_stateless = false} : (!var, tensor<i1>) -> (!var, tensor<i1>)
    tf_executor.fetch %0#2 : !tf_executor.control
  }
  return
}
// CHECK: func.func private @more({{.*}}, %arg2: tensor<i32>)
func.func private @more(%var: !var, %x: tensor<i1>) -> tensor<i1> {
  return %x : tensor<i1>
}
// CHECK-LABEL: func.func private @store
// CHECK: %{{.*}}, %[[START:.*]] = tf_executor.island wraps "tf.Identity"(%arg2)
// CHECK-NEXT: %[[DONE:.*]] = tf_executor.island(%[[START]]) wraps "tf.AssignVariableOp"
// CHECK-NEXT: %[[TOKEN:.*]], %{{.*}} = tf_executor.island(%[[DONE]]) wraps "tf.Identity"(%arg2)
// CHECK-NEXT: tf_executor.fetch %arg0, %arg1, %[[TOKEN]] :
func.func private @store(%var: !var, %x: tensor<i1>) -> (!var, tensor<i1>) {
  %0:2 = tf_executor.graph {
    %done = tf_executor.island wraps "tf.AssignVariableOp"(%var, %x) : (!var, tensor<i1>) -> ()
    tf_executor.fetch %var, %x, %done : !var, tensor<i1>, !tf_executor.control
  }
  return %0#0, %0#1 : !var, tensor<i1>
}
