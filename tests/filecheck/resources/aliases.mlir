// RUN: atoll opt --tf-test-resource-alias-analysis --split-input-file --verify-diagnostics %s

!var = tensor<!tf_type.resource<tensor<i32>>>
// expected-remark@+2 {{Arg #0, ID 1 : 0, 1}}
// expected-remark@+1 {{Arg #1, ID 2 : 2}}
func.func @rename(%a: !var, %b: !var) {
  // expected-remark@+1 {{Result #0, ID 0 : 0, 1}}
  %0 = "tf.Identity"(%a) : (!var) -> !var
  return
}

// -----

// Each call gives back its own operand.
!var = tensor<!tf_type.resource<tensor<i32>>>
// expected-remark@+2 {{Arg #0, ID 2 : 0, 2}}
// expected-remark@+1 {{Arg #1, ID 3 : 1, 3}}
func.func @two_calls(%a: !var, %b: !var) {
  // expected-remark@+1 {{ID 0 : 0, 2}}
  %0 = func.call @same(%a) : (!var) -> !var
  // expected-remark@+1 {{ID 1 : 1, 3}}
  %1 = func.call @same(%b) : (!var) -> !var
  return
}
// expected-remark@+1 {{ID 0 : 0}}
func.func private @same(%x: !var) -> !var {
  return %x : !var
}
