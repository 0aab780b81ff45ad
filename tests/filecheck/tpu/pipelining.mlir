// RUN: atoll opt --tf-embedding-pipelining --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK: "tf.While"{{.*}}body = @new_while_body
// CHECK-LABEL: func private @start_step_0
// CHECK: "tf.Neg"{{.*}}"c_forward"
// CHECK-LABEL: func private @new_while_body
// CHECK-NEXT: @finish_step_nm2
// CHECK-NEXT: @non_tpu
// CHECK-NEXT: @start_step_0
// CHECK-NEXT: @core_tpu
func.func @main(%n: tensor<i32>) {
  %0 = "tf.While"(%n) {cond = @more, body = @step, is_stateless = false} : (tensor<i32>) -> tensor<i32>
  return
}
func.func private @more(%n: tensor<i32>) -> tensor<i32> {
  return %n : tensor<i32>
}
func.func private @step(%n: tensor<i32>) -> tensor<i32> {
  "tf.TPUReplicateMetadata"() {_replication_info = "c", num_replicas = 1} : () -> ()
  %0 = "tf.Neg"(%n) {_replication_info = "c", _embedding_pipelining = "forward"} : (tensor<i32>) -> tensor<i32>
  %1 = "tf.Abs"(%0) {_replication_info = "c"} : (tensor<i32>) -> tensor<i32>
  %next = "tf.ZerosLike"(%n) : (tensor<i32>) -> tensor<i32>
  return %next : tensor<i32>
}

// -----

// CHECK-LABEL: func @the_next_step_needs_the_result
// CHECK-NEXT: "tf.While"{{.*}}body = @step
func.func @the_next_step_needs_the_result(%n: tensor<i1>) {
  %0 = "tf.While"(%n) {cond = @more, body = @step, is_stateless = false} : (tensor<i1>) -> tensor<i1>
  return
}
func.func private @more(%n: tensor<i1>) -> tensor<i1> {
  return %n : tensor<i1>
}
func.func private @step(%n: tensor<i1>) -> tensor<i1> {
  "tf.TPUReplicateMetadata"() {_replication_info = "c", num_replicas = 1} : () -> ()
  %0 = "tf.LogicalNot"(%n) {_replication_info = "c", _embedding_pipelining = "forward"} : (tensor<i1>) -> tensor<i1>
  %next = "tf.TPUReplicatedOutput"(%0) : (tensor<i1>) -> tensor<i1>
  return %next : tensor<i1>
}

// -----

// expected-error@+1 {{is the body of no loop}}
func.func @step(%n: tensor<i1>) {
  %0 = "tf.LogicalNot"(%n) {_embedding_pipelining = "forward"} : (tensor<i1>) -> tensor<i1>
  return
}
