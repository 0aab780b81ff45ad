// RUN: atoll opt --tf-test-side-effect-analysis --split-input-file --verify-diagnostics %s

!var = tensor<!tf_type.resource<tensor<i32>>>
// expected-remark@+1 {{ID: 4}}
func.func @shift(%a: !var, %b: !var, %x: tensor<i32>) {
  // expected-remark@+2 {{ID: 0}}
  // expected-remark@+1 {{Successors: {2}}}
  %0 = "tf.ReadVariableOp"(%a) : (!var) -> tensor<i32>
  // expected-remark@+1 {{ID: 1}}
  "tf.AssignVariableOp"(%b, %0) : (!var, tensor<i32>) -> ()
  // expected-remark@+2 {{ID: 2}}
  // expected-remark@+1 {{Predecessors: {0}}}
  "tf.AssignVariableOp"(%a, %x) : (!var, tensor<i32>) -> ()
  // expected-remark@+2 {{ID: 3}}
  // expected-remark@+1 {{Sinks: {1,2}}}
  return
}

// -----

// A call has the effects of its function, on its own operands. An unknown op waits for everything.
!var = tensor<!tf_type.resource<tensor<i32>>>
// expected-remark@+1 {{ID: 4}}
func.func @calls(%a: !var, %b: !var, %x: tensor<i32>) {
  // expected-remark@+2 {{ID: 0}}
  // expected-remark@+1 {{Successors: {2}}}
  func.call @set(%a, %x) : (!var, tensor<i32>) -> ()
  // expected-remark@+2 {{ID: 1}}
  // expected-remark@+1 {{Successors: {2}}}
  func.call @set(%b, %x) : (!var, tensor<i32>) -> ()
  // expected-remark@+2 {{ID: 2}}
  // expected-remark@+1 {{Predecessors: {0,1}}}
  "tf.Meddle"() : () -> ()
  // expected-remark@+2 {{ID: 3}}
  // expected-remark@+1 {{Sinks: {2}}}
  return
}
// expected-remark@+1 {{ID: 2}}
func.func private @set(%var: !var, %x: tensor<i32>) {
  // expected-remark@+1 {{ID: 0}}
  "tf.AssignVariableOp"(%var, %x) : (!var, tensor<i32>) -> ()
  // expected-remark@+2 {{ID: 1}}
  // expected-remark@+1 {{Sinks: {0}}}
  return
}
