// RUN: atoll opt --tf-resource-op-lifting=whole-functions=true --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-LABEL: func.func @maybe_set
// CHECK-NEXT: %[[OLD:.*]] = "tf.ReadVariableOp"(%arg0)
// CHECK-NEXT: %[[NEW:.*]] = "tf.IfRegion"
// CHECK-NEXT: "tf.Yield"(%arg2)
// CHECK: "tf.Yield"(%[[OLD]])
// CHECK: "tf.AssignVariableOp"(%arg0, %[[NEW]])
!var = tensor<!tf_type.resource<tensor<i32>>>
func.func @maybe_set(%var: !var, %flag: tensor<i1>, %x: tensor<i32>) {
  "tf.IfRegion"(%flag) ({
    "tf.AssignVariableOp"(%var, %x) : (!var, tensor<i32>) -> ()
    "tf.Yield"() : () -> ()
  }, {
    "tf.Yield"() : () -> ()
  }) {is_stateless = false} : (tensor<i1>) -> ()
  return
}

// -----

// A local variable vanishes, here through a loop that names its functions.
// CHECK-LABEL: func.func @flip_until_false
// CHECK-NEXT: %[[LAST:.*]] = "tf.While"(%arg0)
// CHECK-NEXT: return %[[LAST]]
// CHECK: func.func private @is_set(%arg0: tensor<i1>)
// CHECK: func.func private @flip(%arg0: tensor<i1>) -> tensor<i1>
// CHECK-NEXT: %[[NOT:.*]] = "tf.LogicalNot"(%arg0)
// CHECK-NEXT: return %[[NOT]]
!var = tensor<!tf_type.resource<tensor<i1>>>
func.func @flip_until_false(%x: tensor<i1>) -> tensor<i1> {
  %var = "tf.MlirLocalVarOp"() : () -> !var
  "tf.AssignVariableOp"(%var, %x) : (!var, tensor<i1>) -> ()
  %same = "tf.While"(%var) {cond = @is_set, body = @flip, is_stateless = false} : (!var) -> !var
  %0 = "tf.ReadVariableOp"(%same) : (!var) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func private @is_set(%var: !var) -> tensor<i1> {
  %0 = "tf.ReadVariableOp"(%var) : (!var) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func private @flip(%var: !var) -> !var {
  %0 = "tf.ReadVariableOp"(%var) : (!var) -> tensor<i1>
  %1 = "tf.LogicalNot"(%0) : (tensor<i1>) -> tensor<i1>
  "tf.AssignVariableOp"(%var, %1) : (!var, tensor<i1>) -> ()
  return %var : !var
}

// -----

// Two handles with one name are one variable.
// CHECK-LABEL: func.func @named_twice
// CHECK-NOT: "tf.ReadVariableOp"
// CHECK: return %arg0
!var = tensor<!tf_type.resource<tensor<i32>>>
func.func @named_twice(%x: tensor<i32>) -> tensor<i32> {
  %a = "tf.VarHandleOp"() {shared_name = "v"} : () -> !var
  %b = "tf.VarHandleOp"() {shared_name = "v"} : () -> !var
  "tf.AssignVariableOp"(%a, %x) : (!var, tensor<i32>) -> ()
  %0 = "tf.ReadVariableOp"(%b) : (!var) -> tensor<i32>
  return %0 : tensor<i32>
}

// -----

// An unknown op may change the variable between the write and the read.
// CHECK-LABEL: func.func @escapes
// CHECK-NEXT: "tf.AssignVariableOp"
// CHECK-NEXT: "tf.Meddle"
// CHECK-NEXT: "tf.ReadVariableOp"
!var = tensor<!tf_type.resource<tensor<i32>>>
func.func @escapes(%var: !var, %x: tensor<i32>) -> tensor<i32> {
  "tf.AssignVariableOp"(%var, %x) : (!var, tensor<i32>) -> ()
  "tf.Meddle"(%var) : (!var) -> ()
  %0 = "tf.ReadVariableOp"(%var) : (!var) -> tensor<i32>
  return %0 : tensor<i32>
}

// -----

!var = tensor<!tf_type.resource<tensor<i32>>>
func.func @passed_twice(%var: !var, %x: tensor<i32>) -> tensor<i32> {
  // expected-error@+1 {{takes one variable twice, and writes it}}
  %0 = func.call @set_and_get(%var, %var, %x) : (!var, !var, tensor<i32>) -> tensor<i32>
  return %0 : tensor<i32>
}
func.func private @set_and_get(%a: !var, %b: !var, %x: tensor<i32>) -> tensor<i32> {
  "tf.AssignVariableOp"(%a, %x) : (!var, tensor<i32>) -> ()
  %0 = "tf.ReadVariableOp"(%b) : (!var) -> tensor<i32>
  return %0 : tensor<i32>
}
